"""Fine-mapping and colocalisation of two traits in one region."""
