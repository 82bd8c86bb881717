"""The built-in plugins. They use the same hooks and public modules as anyone else's."""
