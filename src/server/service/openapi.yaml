openapi: 3.1.0
info:
  title: Sluicegate decision service
  version: "1"
  description: Says whether a request may pass. A body may have up to 256 KiB, and the headers 128 KiB.
  license: { name: MIT, identifier: MIT }
servers:
  - url: http://127.0.0.1:8081
security:
  - {}
  - bearer: []
  - proxyToken: []

paths:
  /v1/check:
    post:
      operationId: check
      summary: Decides and charges. A list is decided all or nothing.
      requestBody: &checks
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Checks" }
            example: { rule: api, key: "user:42" }
      responses: &decided
        "200":
          description: The decision. A refusal is a decision too.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Decision" }
        "400": { $ref: "#/components/responses/BadCall" }
        "401": { $ref: "#/components/responses/NoToken" }
        "403": { $ref: "#/components/responses/OtherSite" }
        "413": { $ref: "#/components/responses/TooLarge" }

  /v1/peek:
    post:
      operationId: peek
      summary: Says what the same check would get now. It never charges, waits or issues a receipt.
      requestBody: *checks
      responses: *decided

  /v1/settle:
    post:
      operationId: settle
      summary: Frees a receipt's slots, and charges or gives back the difference to the actual cost.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/Settlement" }
      responses:
        "200":
          description: Settled, now or since an earlier 503. If the store has just failed, the change waits for it.
          content:
            application/json:
              schema:
                type: object
                required: [settled]
                properties:
                  settled: { const: true }
        "400": { $ref: "#/components/responses/BadCall" }
        "401": { $ref: "#/components/responses/NoToken" }
        "403": { $ref: "#/components/responses/OtherSite" }
        "409":
          description: The receipt was settled already, has expired, or was never issued.
          content: &problem
            application/problem+json:
              schema: { $ref: "#/components/schemas/Problem" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "503":
          description: >-
            The store could not vouch for the receipt. This instance keeps the settlement, and makes it when the store
            answers. Send it again, to any instance, until you get 200 or 409. It is made only once.
          content: *problem

  /v1/usage:
    post:
      operationId: usage
      summary: Says what a key has used of each of a rule's limits. It charges nothing.
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/UsageCall" }
            example: { rule: api, key: "user:42" }
      responses:
        "200":
          description: One entry for each limit. An unlimited plan has none.
          content:
            application/json:
              schema: { type: array, items: { $ref: "#/components/schemas/LimitUsage" } }
        "400": { $ref: "#/components/responses/BadCall" }
        "401": { $ref: "#/components/responses/NoToken" }
        "403": { $ref: "#/components/responses/OtherSite" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "503": { description: The store failed., content: *problem }

  /v1/auth:
    get:
      operationId: auth
      summary: Decides and charges the request that a proxy describes. Other methods do the same.
      parameters:
        - { name: X-Forwarded-Uri, in: header, required: true, schema: { type: string } }
        - { name: X-Forwarded-Method, in: header, required: true, schema: { type: string } }
        - { name: X-Forwarded-Host, in: header, schema: { type: string } }
        - name: X-Forwarded-For
          in: header
          description: It is believed only from an address in trustedProxies.
          schema: { type: string }
        - name: deny
          in: query
          description: Refuses with 403, for nginx.
          schema: { type: integer, enum: [403] }
      responses:
        "200":
          description: The request may pass. The rate limit headers come with it.
          headers:
            X-RateLimit-Exceeded:
              description: The flag rules that the request is over.
              schema: { type: string }
        "400": { $ref: "#/components/responses/BadCall" }
        "401": { $ref: "#/components/responses/NoToken" }
        "403":
          description: Any refusal, under deny=403.
          headers:
            Retry-After: &retryAfter
              description: Seconds. It is absent if no wait helps.
              schema: { type: integer }
            X-Sluicegate-Status:
              description: The status that the client should get.
              required: true
              schema: { type: integer, enum: [429, 503] }
          content: *problem
        "429":
          description: The client is over a limit, or blocked.
          headers: { Retry-After: *retryAfter }
          content: *problem
        "503":
          description: The store failed under the policy deny, or too many requests are waiting.
          headers: { Retry-After: *retryAfter }
          content: *problem

  /json:
    post:
      operationId: shouldRateLimit
      summary: Envoy's ShouldRateLimit, in proto3 JSON.
      requestBody:
        required: true
        content:
          application/json:
            schema: { type: object, description: An envoy.service.ratelimit.v3.RateLimitRequest. }
            example: { domain: edge, descriptors: [{ entries: [{ key: remote_address, value: 203.0.113.7 }] }] }
      responses:
        "200":
          description: OK.
          content: &rateLimitResponse
            application/json:
              schema:
                type: object
                description: An envoy.service.ratelimit.v3.RateLimitResponse.
                required: [overallCode, statuses]
                properties:
                  overallCode: { enum: [OK, OVER_LIMIT] }
                  statuses: { type: array, items: { type: object } }
        "400": { $ref: "#/components/responses/BadCall" }
        "401": { $ref: "#/components/responses/NoToken" }
        "403": { $ref: "#/components/responses/OtherSite" }
        "413": { $ref: "#/components/responses/TooLarge" }
        "429": { description: OVER_LIMIT., content: *rateLimitResponse }
        "503": { description: The store failed under the policy deny., content: *problem }

  /healthcheck:
    get:
      operationId: healthcheck
      summary: Whether to send this instance calls. The state of the store is no part of it.
      security: []
      responses:
        "200":
          description: It is serving.
          content:
            text/plain:
              schema: { const: OK }
        "503": { description: It is starting or stopping., content: *problem }

  /openapi.json:
    get:
      operationId: openApi
      summary: This document.
      security: []
      responses:
        "200":
          description: An OpenAPI 3.1 document.
          content:
            application/json:
              schema: { type: object }

components:
  securitySchemes:
    bearer: { type: http, scheme: bearer, description: "The value of service.token, if that is set." }
    proxyToken: { type: apiKey, in: header, name: X-Sluicegate-Token, description: The same token. }

  responses:
    BadCall: { description: The call is not valid. Nothing was charged., content: *problem }
    NoToken: { description: The token is missing or wrong., content: *problem }
    OtherSite: { description: A browser sent the call from a page of another site., content: *problem }
    TooLarge: { description: The body is too large., content: *problem }

  schemas:
    Checks:
      oneOf:
        - $ref: "#/components/schemas/Check"
        - { type: array, minItems: 1, maxItems: 100, items: { $ref: "#/components/schemas/Check" } }

    Check:
      type: object
      required: [rule, key]
      additionalProperties: false
      properties:
        rule: { type: string, description: A rule's name. Its match plays no part here. }
        key: { type: string, description: "Whose count it is, read as the rule's `by` reads it." }
        cost:
          type: [integer, "null"]
          minimum: 1
          maximum: 1000000000000
          description: The default is the rule's.
        tier: { type: [string, "null"], description: Chooses among the rule's overrides. }
        region: { type: [string, "null"], description: Chooses among the rule's overrides. }
        limits: &ownLimits
          type: [string, object, array, "null"]
          description: The client's own limits, as the rules file writes them.
        receipt:
          type: [boolean, "null"]
          description: Asks for a receipt. A rule with a concurrency limit, countStatuses or a cost to settle always gives one.

    Settlement:
      type: object
      required: [receipt]
      additionalProperties: false
      properties:
        receipt: { type: string }
        cost:
          type: [integer, "null"]
          minimum: 0
          maximum: 1000000000000
          description: The actual cost, where 0 is a refund. The default is what was charged.
        usage:
          type: [object, "null"]
          description: In place of cost, for a rule with cost.tokens or cost.prices. As OpenAI's or Anthropic's API gives it.
        model:
          type: [string, "null"]
          description: The model that answered, whose price applies to usage. A rule with cost.prices requires it.
        serviceTier:
          type: [string, "null"]
          description: The answer's service_tier, if usage does not have it.
        status:
          type: [integer, "null"]
          minimum: 100
          maximum: 599
          description: The response's status. One that the rule's countStatuses leaves out is refunded.

    Decision:
      type: object
      description: The figures are those of the limit that binds. They are absent if no limit applied.
      required: [allowed, retryAfterMs, limits, headers]
      properties:
        allowed: { type: boolean }
        reason: { enum: [limit, blocked, overloaded, unavailable] }
        limit: { type: integer }
        remaining: { type: integer }
        retryAfterMs: &wait { type: [integer, "null"], description: It is null if no wait helps. }
        resetAfterMs: { type: integer }
        source: { enum: [store, cache, lease, fallback] }
        limits: { type: array, items: { $ref: "#/components/schemas/LimitStatus" } }
        flags: { type: array, items: { type: string }, description: The flag rules that were exceeded. }
        headers:
          type: object
          additionalProperties: { type: string }
          description: To send to the client, whether it is refused or not.
        status: { type: integer, enum: [429, 503], description: To send to a client that is refused. }
        body: { type: string, description: To send to a client that is refused. }
        receipt: { $ref: "#/components/schemas/Receipt" }
        receipts:
          type: array
          items: { $ref: "#/components/schemas/Receipt" }
          description: For a list, in the order of its checks.

    LimitStatus:
      type: object
      required: [name, allowed, limit, remaining, retryAfterMs, resetAfterMs]
      properties:
        name: { type: string }
        allowed: { type: boolean }
        limit: { type: integer }
        remaining: { type: integer }
        retryAfterMs: *wait
        resetAfterMs: { type: integer }

    UsageCall:
      type: object
      required: [rule, key]
      additionalProperties: false
      properties:
        rule: { type: string }
        key: { type: string, description: As in a check. }
        tier: { type: [string, "null"], description: Chooses among the rule's overrides. }
        region: { type: [string, "null"], description: Chooses among the rule's overrides. }
        limits: *ownLimits

    LimitUsage:
      type: object
      required: [name, limit, used, remaining, credit, resetAt]
      properties:
        name: { type: string }
        limit: { type: integer }
        used: { type: integer, description: It may pass the limit. }
        remaining: { type: integer, description: It includes the credit. }
        credit: { type: integer, description: The granted units that are left. }
        isPlanAssumed:
          { type: boolean, description: "Set if the limit is the file's, and the client's own is not known here." }
        resetAt: { type: integer, description: "When the whole quota is back, in epoch milliseconds." }

    Receipt:
      type: [string, "null"]
      description: >-
        Any instance settles it, once, within an hour or its concurrency limit's ttl, whichever is longer. It is null if
        the store holds nothing to settle.

    Problem:
      type: object
      required: [title, status, detail]
      properties:
        type: { type: string }
        title: { type: string }
        status: { type: integer }
        detail: { type: string }
        field: { type: string, description: "The field at fault, such as cost or [2].key." }
