"""Pannier's menu entry and file types, for this user alone."""
