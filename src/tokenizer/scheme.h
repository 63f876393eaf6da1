// The kind of tokenizer that a file's keys describe.
#pragma once

#include "formats/metadata.h"
#include "tokenizer/steps.h"

namespace khipu {

enum class Algorithm {
  kMergeByRank,   // BPE with a list of merges
  kMergeByScore,  // SentencePiece's BPE: any two neighbours that spell a token
  kWordPiece,
  kUnigram,
};

// How the vocabulary writes its normal tokens.
enum class Alphabet { kPlain, kByteLevel, kSpaceMarks };

struct Scheme {
  Algorithm algorithm = Algorithm::kMergeByRank;
  Alphabet alphabet = Alphabet::kPlain;
  Steps steps;
  std::string_view merges_key;
  bool whole_words = false;
  bool whole_newlines = false;
  bool adds_bos = false;
  bool adds_eos = false;
  // The first word gets a space that the text did not have.
  bool adds_space = false;
  // The ids that the kind implies where the file has no key; -1 for none.
  int default_bos = -1;
  int default_eos = -1;
  int default_unknown = -1;
};

Scheme read_scheme(const Metadata& metadata);

}  // namespace khipu
