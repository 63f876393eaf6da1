// The stages that look only at the candidates. Each leaves at least one, and does nothing at its neutral setting.
#pragma once

#include "engine/candidates.h"

namespace khipu {

class Tokenizer;

// Those within `sigmas` standard deviations of the best logit.
void keep_top_n_sigma(Candidates& candidates, float sigmas);
// Those whose surprise is nearest the entropy, until their probabilities pass `mass`.
void keep_typical(Candidates& candidates, float mass);
// The best, until their probabilities reach `mass`.
void keep_top_p(Candidates& candidates, float mass);
// Those at least `share` times as likely as the best.
void keep_min_p(Candidates& candidates, float share);
// XTC: of those whose probability reaches `threshold`, only the least likely stays.
void exclude_top_choices(Candidates& candidates, float threshold);

// For code completion, where no suggestion is better than a doubtful one. A likely end is taken. Otherwise tokens of
// which one starts another count as the likelier, and if none is then likely, the text ends.
void keep_for_infill(Candidates& candidates, const Tokenizer& tokenizer);

void apply_temperature(Candidates& candidates, float temperature);
// From `middle - range` for a certain choice to `middle + range` for a uniform one.
float dynamic_temperature(Candidates& candidates, float middle, float range, float exponent);

// Those whose surprise is about `bits` at most: Mirostat 1 fits a Zipf law to the best to find how many that is.
void keep_by_zipf_law(Candidates& candidates, double bits, size_t vocabulary_size);
void keep_by_surprise(Candidates& candidates, double bits);

}  // namespace khipu
