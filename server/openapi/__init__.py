"""The parts of the OpenAPI document that FastAPI cannot infer."""
