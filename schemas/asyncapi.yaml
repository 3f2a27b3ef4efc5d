asyncapi: 3.0.0
info:
  title: Offkilter
  version: 0.1.0
  description: The topics of a worker, under their default names.
defaultContentType: application/json
channels:
  readings:
    address: sensor-readings
    description: Keyed by asset.
    messages:
      reading:
        payload:
          $ref: reading.schema.json
  events:
    address: anomaly-events
    description: Keyed by asset, and written in transactions. Consume with read_committed.
    messages:
      event:
        contentType: application/cloudevents+json
        payload:
          $ref: event.schema.json
      audit:
        contentType: application/cloudevents+json
        payload:
          $ref: audit.schema.json
  scores:
    address: null
    description: The topic that --scores-topic names, if any. Keyed by asset.
    messages:
      score:
        payload:
          $ref: score.schema.json
  deadLetters:
    address: offkilter-dead-letters
    description: Refused records, with their original key and value.
    messages:
      deadLetter:
        contentType: application/octet-stream
        payload: {type: string, format: binary}
        headers:
          type: object
          required: [reason, topic, partition, offset]
          properties:
            reason: {type: string}
            topic: {type: string}
            partition: {type: string}
            offset: {type: string}
            truncated: {type: string, description: Present if the record was too large to copy whole.}
operations:
  score:
    action: receive
    channel:
      $ref: "#/channels/readings"
  report:
    action: send
    channel:
      $ref: "#/channels/events"
  publishScores:
    action: send
    channel:
      $ref: "#/channels/scores"
  refuse:
    action: send
    channel:
      $ref: "#/channels/deadLetters"
