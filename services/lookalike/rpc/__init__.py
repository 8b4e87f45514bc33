"""gRPC plumbing that the services and the clients share."""
