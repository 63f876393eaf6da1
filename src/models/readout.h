// How a model's hidden states become embeddings or scores.
#pragma once

#include <string>
#include <vector>

#include "compute/network.h"
#include "compute/ops/activation.h"

namespace khipu {

// The network's head is the classifier if there are labels, and else the dense layers that follow pooling.
struct Readout {
  Pooling pooling = Pooling::kNone;  // the file's own. If it names none and has a classifier, kRank
  bool unit_length = false;          // pooled embeddings end with a Euclidean normalisation

  std::vector<std::string> labels;              // one for each of the classifier's scores
  Pooling classifier_pooling = Pooling::kLast;  // what the classifier reads
  bool softmax = false;                         // its scores become probabilities
};

// What a family's classifiers do where the file is silent.
struct ClassifierRule {
  Pooling pooling = Pooling::kLast;
  Activation activation = Activation::kTanh;  // after the hidden layer, if there is one
};

}  // namespace khipu
