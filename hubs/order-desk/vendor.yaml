# A payment provider's API. Replace this file with your own provider's.
openapi: 3.1.0
info:
  title: Payments
  version: "1"
servers:
  - url: https://api.payments.example/v1
security:
  - client: []
paths:
  /payments/{payment_id}/refunds:
    post:
      operationId: createRefund
      summary: Refund a payment. The event `refund.updated` follows.
      parameters:
        - { name: payment_id, in: path, required: true, schema: { type: string } }
        - { name: Idempotency-Key, in: header, required: true, schema: { type: string } }
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [cents]
              additionalProperties: false
              properties:
                cents: { type: integer, minimum: 1 }
                reason: { type: string, maxLength: 200 }
      responses:
        "201":
          description: The refund, which is not settled yet.
          content:
            application/json:
              schema: { $ref: "#/components/schemas/Refund" }
  /token:
    post:
      operationId: createToken
      security: []
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [grant_type]
              properties:
                grant_type: { const: client_credentials }
      responses:
        "200":
          description: An access token.
          content:
            application/json:
              example: { access_token: example-access-token, token_type: Bearer, expires_in: 3600 }
components:
  schemas:
    Refund:
      type: object
      required: [id, status]
      properties:
        id: { type: string, examples: [re_1] }
        status: { enum: [pending, settled, failed] }
  securitySchemes:
    client:
      type: oauth2
      flows:
        clientCredentials: { tokenUrl: "https://api.payments.example/v1/token", scopes: {} }
