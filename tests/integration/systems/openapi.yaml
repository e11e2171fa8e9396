openapi: 3.0.3
info: { title: Shop, version: "1" }
servers: [{ url: "https://{region}.shop.example/v1", variables: { region: { default: eu } } }]
paths:
  /items/{id}:
    parameters:
      - { name: id, in: path, required: true, schema: { type: string } }
    get:
      operationId: items/get
      summary: Get an item.
      parameters:
        - { name: id, in: query, schema: { type: array, items: { type: integer } }, explode: false }
        - { name: filter, in: query, schema: { type: object } }
        - { name: limit, in: query, description: How many., schema: { type: integer, default: 20 } }
        - { name: X-Tag, in: header, schema: { type: string } }
        - { name: X-Key, in: header, required: true, schema: { type: string } }
        - { name: Host, in: header, schema: { type: string } }
        - { name: session, in: cookie, schema: { type: string } }
    patch:
      operationId: updateItem
      requestBody:
        content:
          application/xml: {}
          application/json: { schema: { $ref: "#/components/schemas/Item" } }
  /search:
    post:
      requestBody:
        content:
          application/x-www-form-urlencoded:
            schema: { type: object }
            encoding: { range: { style: deepObject } }
  /photos:
    post:
      operationId: upload
      requestBody:
        content:
          application/json: { schema: { type: object } }
          multipart/form-data:
            schema: { $ref: "parts/photo.yaml#/Form" }
  /pets:
    put:
      operationId: putPet
      requestBody: { content: { application/json: { schema: { $ref: "#/components/schemas/Pet" } } } }
  /broken:
    get: { operationId: broken, parameters: [{ $ref: "#/components/parameters/Missing" }] }
    put: { operationId: elsewhere, servers: [{ url: "https://uploads.shop.example" }] }
    post: { operationId: nosy, requestBody: { $ref: ".env" } }
components:
  schemas:
    Item:
      allOf:
        - type: object
          properties:
            id: { type: string, readOnly: true }
            active: { type: boolean, default: true }
            count: { type: integer, maximum: 18446744073709552000 }
        - additionalProperties: false
          required: [id]
          properties:
            price: { type: number, minimum: 0, exclusiveMinimum: true, nullable: true }
            parts: { type: array, items: { $ref: "#/components/schemas/Item" } }
    Pet:
      properties: { $ref: "#/x-pet-properties" }
      oneOf: [{ $ref: "#/components/schemas/Cat" }]
    Cat:
      allOf: [{ $ref: "#/components/schemas/Pet" }, { properties: { friend: { $ref: "#/components/schemas/Cat" } } }]
x-pet-properties: { kind: { type: string } }
