"""The operations of one scope, and the parts that they run on."""
