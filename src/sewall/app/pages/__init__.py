"""The app's pages. Each builds a static layout, and registers the reactive handlers of a session."""
