"""`BivariateModel`: the genetic correlation of two traits."""
