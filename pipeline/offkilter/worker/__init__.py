"""The process that `offkilter run` starts: a Faust app around `runtime`, with its probes."""
