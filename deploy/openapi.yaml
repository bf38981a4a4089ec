openapi: 3.1.0
info:
  title: acs serve
  version: "1"
  description: >
    Verdicts of the Agent Control Specification over HTTP. A client must block the
    action on any answer other than a 200 whose verdict permits it.
  license: {name: MIT, identifier: MIT}
servers:
  - url: http://127.0.0.1:8181
security:
  - bearer: []
  - {}

paths:
  /v1/evaluate:
    post:
      operationId: evaluate
      summary: Decide one request
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: ../wire/request.schema.json}
            example: {intervention_point: input, snapshot: {input: hello}}
      responses:
        "200":
          description: The result. A malformed request or a failing policy gives one that denies.
          headers:
            Acs-Policy-Digest: {$ref: "#/components/headers/PolicyDigest"}
          content:
            application/json:
              schema: {$ref: ../wire/result.schema.json}
        "400": {$ref: "#/components/responses/Refusal", description: The body was cut short.}
        "401": {$ref: "#/components/responses/Refusal", description: The token is missing or wrong.}
        "403": {$ref: "#/components/responses/Refusal", description: A web page called a server that has no token.}
        "408": {$ref: "#/components/responses/Refusal", description: The body arrived too slowly.}
        "413": {$ref: "#/components/responses/Refusal", description: The body is too large.}
        "503": {$ref: "#/components/responses/Refusal", description: The server is overloaded.}

  /v1/operations/{name}:
    post:
      operationId: operate
      summary: Run a host operation
      externalDocs: {url: ../docs/reference/host-operations.md}
      parameters:
        - name: name
          in: path
          required: true
          schema:
            enum:
              - flow
              - refusal
              - plan_flow
              - write_back
              - carry_labels
              - approval_begin
              - approval_check
              - approval_resume
              - approval_question
              - coerce_arguments
              - stream_assemble
              - stream_synthesize
              - telemetry_event
              - telemetry_reason
              - telemetry_attributes
              - policy_input
              - identity
      requestBody:
        description: The operation's arguments.
        required: true
        content:
          application/json:
            schema: {}
      responses:
        "200":
          description: The operation's answer, or an error. A client must block on an error.
          headers:
            Acs-Policy-Digest: {$ref: "#/components/headers/PolicyDigest"}
          content:
            application/json:
              schema:
                type: object
                properties:
                  error: {$ref: "#/components/schemas/Error"}
        "400": {$ref: "#/components/responses/Failure", description: The body was cut short.}
        "401": {$ref: "#/components/responses/Failure", description: The token is missing or wrong.}
        "403": {$ref: "#/components/responses/Failure", description: A web page called a server that has no token.}
        "404": {$ref: "#/components/responses/Failure", description: The server has no such operation.}
        "408": {$ref: "#/components/responses/Failure", description: The body arrived too slowly.}
        "413": {$ref: "#/components/responses/Failure", description: The body is too large.}
        "503": {$ref: "#/components/responses/Failure", description: The server is overloaded.}

  /v1/describe:
    get:
      operationId: describe
      summary: Describe the policy in use
      responses:
        "200":
          description: What an SDK needs to plan its calls.
          headers:
            Acs-Policy-Digest: {$ref: "#/components/headers/PolicyDigest"}
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Description"}
        "401": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal"}

  /metrics:
    get:
      operationId: metrics
      summary: Prometheus metrics
      responses:
        "200":
          description: Prometheus's text format.
          content:
            text/plain:
              schema: {type: string}
        "401": {$ref: "#/components/responses/Refusal"}
        "403": {$ref: "#/components/responses/Refusal"}

  /healthz:
    get:
      operationId: health
      summary: Whether the process answers
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}

  /readyz:
    get:
      operationId: readiness
      summary: Whether to send requests here
      security: []
      responses:
        "200": {$ref: "#/components/responses/Status"}
        "503": {$ref: "#/components/responses/Status", description: The server is stopping.}

components:
  securitySchemes:
    bearer:
      type: http
      scheme: bearer
      description: Required if the server was given a token.
  headers:
    PolicyDigest:
      description: Identifies the manifest, policies and data that gave this answer.
      schema: {type: string, pattern: "^sha256:[0-9a-f]{64}$"}
  responses:
    Refusal:
      description: A result that denies. Its diagnostics say why.
      content:
        application/json:
          schema: {$ref: ../wire/result.schema.json}
    Failure:
      description: Why the operation did not run.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error: {$ref: "#/components/schemas/Error"}
    Status:
      description: The server's state.
      content:
        application/json:
          schema:
            type: object
            required: [status]
            properties:
              status: {enum: [ok, stopping]}
  schemas:
    Error:
      type: object
      required: [reason, message, diagnostics]
      properties:
        reason: {type: string}
        message: {type: string}
        diagnostics: {type: array, items: {type: object}}
    Description:
      type: object
      required: [points, approval, policy_digest, limits]
      properties:
        points:
          type: object
          additionalProperties:
            type: object
            required: [policy_id, annotators]
            properties:
              policy_id: {type: string}
              annotators: {type: array, items: {type: string}}
        approval: {type: [object, "null"]}
        policy_digest: {type: string}
        limits: {type: object, additionalProperties: {type: integer}}
