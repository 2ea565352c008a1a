"""Back ends of one shape (compile, allocate, launch), and the choice between them."""
