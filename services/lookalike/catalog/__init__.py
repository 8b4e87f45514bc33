"""The catalog: the durable record of products, their images and their vectors."""
