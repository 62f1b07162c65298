"""From logits to the text of a reply."""
