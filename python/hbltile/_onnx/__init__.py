"""From an ONNX graph to the text of a program. `graph` walks the nodes, and the other modules have their rules."""
