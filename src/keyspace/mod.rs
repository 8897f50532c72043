mod shape;

pub use shape::{Accepts, Fit, Pattern, Piece, Shape};
