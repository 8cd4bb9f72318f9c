"""From a model and a GPU to a layout that fits, and the commands that serve it."""
