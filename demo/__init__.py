"""Loads real text into a throwaway cluster and searches it."""
