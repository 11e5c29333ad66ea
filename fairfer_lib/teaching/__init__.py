"""Exercises, their self-checks, and the capstone."""
