// Range reduction for angles that are too large for the vector code.
#pragma once

namespace andon::cpu {

/// An angle as `quarter_turns * pi / 2 + rest`, up to whole turns.
struct QuarterTurns {
  int quarter_turns;
  double rest;  // At most pi / 4 in magnitude.
};

/// For a finite `angle` of at least 1 in magnitude.
QuarterTurns reduce_huge_angle(double angle);

}  // namespace andon::cpu
