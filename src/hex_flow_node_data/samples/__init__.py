"""The recipe, the sample table and `Samples`: the only definition of a training row."""
