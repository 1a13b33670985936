"""One module a format. A reader fills the model's tables and analyses nothing."""
