"""Checks, the report and policy evaluation."""
