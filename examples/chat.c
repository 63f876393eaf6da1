// Answers a chat, and prints the reply as it comes.
//
//     chat MODEL '[{"role": "user", "content": "Why is the sky blue?"}]'
#include <khipu.h>
#include <stdio.h>
#include <stdlib.h>

enum { kContextLength = 2048, kMaxReply = 200 };

static void check(khipu_status status) {
  if (status == KHIPU_OK) return;
  fprintf(stderr, "%s: %s\n", khipu_status_name(status), khipu_last_error());
  exit(1);
}

int main(int argc, char** argv) {
  if (argc != 3) return fprintf(stderr, "usage: chat MODEL MESSAGES_JSON\n"), 1;

  khipu_model* model;
  check(khipu_model_load(argv[1], NULL, &model));

  khipu_context* context;
  const khipu_context_options options = {.struct_size = sizeof options, .context_length = kContextLength};
  check(khipu_context_create(model, &options, &context));

  khipu_sampler* sampler;
  khipu_sampler_options sampling = {.struct_size = sizeof sampling};
  check(khipu_sampler_defaults(model, &sampling));
  sampling.temperature = 0;
  check(khipu_sampler_create(model, &sampling, &sampler));

  khipu_token tokens[kContextLength];
  khipu_batch batch = {.struct_size = sizeof batch, .tokens = tokens};
  const khipu_chat chat = {.struct_size = sizeof chat, .messages_json = argv[2]};
  check(khipu_chat_tokens(model, &chat, tokens, kContextLength - kMaxReply, &batch.count));
  check(khipu_sampler_accept(sampler, tokens, batch.count));

  // The first batch is the prompt, and each later one the token just sampled.
  for (int written = 0; written < kMaxReply; ++written) {
    const float* logits;
    size_t count;
    check(khipu_decode(context, &batch));
    check(khipu_get_logits(context, -1, &logits, &count));
    check(khipu_sampler_sample(sampler, logits, count, &tokens[0]));
    batch.count = 1;

    bool ends;
    check(khipu_token_ends_generation(model, tokens[0], &ends));
    if (ends) break;
    const char* piece;
    check(khipu_token_piece(model, tokens[0], 0, &piece, &count));
    fwrite(piece, 1, count, stdout);
    fflush(stdout);
  }
  putchar('\n');

  khipu_sampler_free(sampler);
  khipu_context_free(context);
  khipu_model_free(model);
  return 0;
}
