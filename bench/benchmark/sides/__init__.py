"""The code that runs in the timed processes: one module for each library, each with a class `Library`."""
