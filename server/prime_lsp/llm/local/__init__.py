"""`--model local`: the weights, their download, and the llama.cpp server that runs them."""
