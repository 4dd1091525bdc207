"""The models, the bulk statements that read and write them, and the work queues."""
