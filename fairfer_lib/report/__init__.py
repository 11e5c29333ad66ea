"""The audit of one model: its inputs, its measures, and the page that reports them."""
