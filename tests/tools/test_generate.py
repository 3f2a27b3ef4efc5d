from tools.generate import generated_files


def test_generated_files_say_what_the_code_does():
    for path, text in generated_files().items():
        assert path.read_text() == text, f"{path.name} is outdated: run python -m tools.generate"
