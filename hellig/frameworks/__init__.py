"""Runs the agents of other frameworks in segments, each from one approval request to the next.

Only `openai_agents`, `pydantic_ai` and `langgraph` import a framework. `registry` loads them.
"""
