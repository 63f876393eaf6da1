// Which rows of a table or a track an op reads for a token. It follows from the step alone, whatever the device.
#pragma once

#include "compute/device.h"
#include "compute/ops/attention.h"
#include "compute/ops/inputs.h"
#include "compute/track.h"

namespace khipu {

struct RowRange {
  int first = 0, end = 0;
};

// For an op that does not gather.
RowRange rows_seen(const Attend& op, const Track& track, const Step& step, const StepToken& token);
// Of Gathering::recent_track.
RowRange recent_rows(const Track& recent, const Step& step, const StepToken& token);

int row_looked_up(const Lookup& op, const StepToken& token);
// A row for each head. The token must have an id.
void rows_looked_up(const NgramLookup& op, const Step& step, const StepToken& token, int* rows);

}  // namespace khipu
