"""The API's reference, as OpenAPI and as a page that loads nothing from outside."""
