"""Self-supervised methods: each is a loss, a head, and the state that it needs."""
