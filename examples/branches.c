// Continues one prompt in three ways at once, and keeps the prompt in a file so that the next run need not read it.
// It works alike with full attention, windows and recurrent states.
//
//     branches MODEL prompt.state 'Once upon a time'
#include <khipu.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { kMaxPrompt = 1024, kBranches = 3, kLength = 24 };

static void check(khipu_status status) {
  if (status == KHIPU_OK) return;
  fprintf(stderr, "%s: %s\n", khipu_status_name(status), khipu_last_error());
  exit(1);
}

// Makes sequence 0 hold these tokens, and computes only those that the file does not give.
static void read_prompt(khipu_context* context, const char* path, const khipu_token* tokens, size_t count) {
  if (khipu_state_restore_file(context, 0, KHIPU_STATE_WHOLE, path) != KHIPU_OK) {
    fprintf(stderr, "starting afresh: %s\n", khipu_last_error());
  }
  khipu_token held[kMaxPrompt];
  size_t held_count, common = 0, reused;
  check(khipu_sequence_tokens(context, 0, held, kMaxPrompt, &held_count));
  while (common < held_count && common < count && held[common] == tokens[common]) ++common;
  check(khipu_sequence_rewind(context, 0, common, &reused));
  fprintf(stderr, "reused %zu of %zu tokens\n", reused, count);

  const khipu_batch rest = {.struct_size = sizeof rest, .count = count - reused, .tokens = tokens + reused};
  if (rest.count > 0) check(khipu_decode(context, &rest));
  check(khipu_state_save_file(context, 0, KHIPU_STATE_WHOLE, path));
}

int main(int argc, char** argv) {
  if (argc != 4 || argv[3][0] == '\0') return fprintf(stderr, "usage: branches MODEL STATE_FILE PROMPT\n"), 1;

  khipu_model* model;
  khipu_context* context;
  check(khipu_model_load(argv[1], NULL, &model));
  check(khipu_context_create(model, NULL, &context));

  // The last token is left to the branches, which need its logits.
  khipu_token prompt[kMaxPrompt];
  size_t count;
  check(khipu_tokenize(model, argv[3], strlen(argv[3]), KHIPU_ADD_SPECIAL, prompt, kMaxPrompt, &count));
  if (count == 0) return fprintf(stderr, "the prompt has no tokens\n"), 1;
  read_prompt(context, argv[2], prompt, count - 1);

  khipu_sequence ids[kBranches];
  khipu_sampler* samplers[kBranches];
  khipu_token next[kBranches], texts[kBranches][kLength];
  khipu_sampler_options sampling = {.struct_size = sizeof sampling};
  check(khipu_sampler_defaults(model, &sampling));
  for (int branch = 0; branch < kBranches; ++branch) {
    sampling.seed = ids[branch] = branch + 1;
    next[branch] = prompt[count - 1];
    check(khipu_sequence_copy(context, 0, ids[branch], 0, -1));  // shares the prompt's memory
    check(khipu_sampler_create(model, &sampling, &samplers[branch]));
  }

  const khipu_batch batch = {.struct_size = sizeof batch, .count = kBranches, .tokens = next, .sequences = ids};
  for (int step = 0; step < kLength; ++step) {
    check(khipu_decode(context, &batch));
    for (int branch = 0; branch < kBranches; ++branch) {
      const float* logits;
      check(khipu_get_logits(context, branch, &logits, &count));
      check(khipu_sampler_sample(samplers[branch], logits, count, &next[branch]));
      texts[branch][step] = next[branch];
    }
  }

  for (int branch = 0; branch < kBranches; ++branch) {
    char text[4096];
    check(khipu_detokenize(model, texts[branch], kLength, 0, text, sizeof text, &count));
    printf("%d: %s\n", ids[branch], text);
    khipu_sampler_free(samplers[branch]);
  }
  khipu_context_free(context);
  khipu_model_free(model);
  return 0;
}
