/* khipu's C API. It is C99, and a program built against this file works with every later libkhipu.so.1.
 * docs/c-api.md has examples, and the counterpart of each llama.cpp call.
 *
 * Errors
 *   A call that can fail returns a khipu_status, and khipu_last_error() then gives the reason. A call that fails
 *   changes nothing: no sequence, no earlier output, no sampler and no file. No exception leaves the library, and it
 *   never ends the process. A pointer may be NULL only where that is stated, or if it is an array of no items.
 *
 * Structs
 *   Each starts with `struct_size`, which you set to its sizeof. Later versions add fields at the end, and use that
 *   size to tell which ones you have. Zero is every field's default, except in khipu_sampler_options:
 *
 *       khipu_context_options options = {.struct_size = sizeof options, .context_length = 4096};
 *
 *   The library keeps no pointer to what you pass in, other than callbacks and their data.
 *
 * Buffers
 *   A call that takes `capacity` always reports the size of its result. If that does not fit, it writes nothing else
 *   and returns KHIPU_BUFFER_TOO_SMALL, so NULL and 0 ask for the size. Text is UTF-8, and is written with a zero
 *   after it that the reported length leaves out: its capacity must be at least the length plus 1.
 *
 * Handles
 *   Free each one once, in any order: each keeps what it needs of the one that it was made from. Freeing NULL does
 *   nothing.
 *
 * Threads
 *   Any number of threads may use one model at once. A context or a sampler takes one call at a time, from any thread;
 *   a call that overlaps another gets KHIPU_BUSY. Do not free a handle during a call that was given it.
 */
#ifndef KHIPU_H
#define KHIPU_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- The library ---- */

/* Later versions may add codes. All but KHIPU_OK are failures. */
typedef int32_t khipu_status;
enum {
  KHIPU_OK = 0,
  KHIPU_INVALID_ARGUMENT = 1, /* a null pointer, or a value out of range */
  KHIPU_INVALID_BATCH = 2,    /* the message names the token and the rule */
  KHIPU_CONTEXT_FULL = 3,     /* a sequence would outgrow the context length */
  KHIPU_OUT_OF_MEMORY = 4,    /* the context's limit is reached, or the system refused memory or a thread */
  KHIPU_ABORTED = 5,          /* by the batch's callback */
  KHIPU_REFUSED = 6,          /* this model, or this sequence as it is, cannot do that */
  KHIPU_NOT_FOUND = 7,        /* no such key, token or output */
  KHIPU_BUFFER_TOO_SMALL = 8,
  KHIPU_FILE_ERROR = 9, /* a file cannot be opened or written */
  KHIPU_BAD_MODEL = 10, /* damaged or not supported; the message says which */
  KHIPU_BAD_STATE = 11, /* a saved state is damaged, or is for another model, other settings or another use */
  KHIPU_BAD_CHAT = 12,  /* the chat template is faulty, or rejects the messages */
  KHIPU_BUSY = 13,      /* the handle is in another call, or an engine's queue is full */
  KHIPU_INTERNAL_ERROR = 14
};

/* Such as "0.1.0". */
const char* khipu_version(void);

/* Such as "KHIPU_INVALID_BATCH". Never NULL. */
const char* khipu_status_name(khipu_status status);

/* The reason for this thread's last failure, or "". It lasts until the thread's next failure. */
const char* khipu_last_error(void);

typedef int32_t khipu_log_level;
enum { KHIPU_LOG_DEBUG = 0, KHIPU_LOG_INFO = 1, KHIPU_LOG_WARNING = 2, KHIPU_LOG_ERROR = 3 };

/* Gets one whole line at a time, with no line end. It must not call the library. */
typedef void (*khipu_log_callback)(khipu_log_level level, const char* line, void* data);

/* Sends the process's lines of `lowest` level and above to `callback`, or to stderr if that is NULL. Once it returns,
 * the former callback is not running and is never called again. At the start, KHIPU_LOG_INFO and above go to stderr.
 * Failed calls are not logged. `data` may be NULL. */
khipu_status khipu_set_log(khipu_log_level lowest, khipu_log_callback callback, void* data);

/* Devices are numbered from 0, which is always the CPU with its RAM. GPUs follow. Only engines use those. */
int32_t khipu_device_count(void);

typedef struct khipu_device_info {
  size_t struct_size;
  const char* name;    /* "CPU" or "CUDA0". It lasts as long as the process */
  uint64_t free_bytes; /* what this process could take now */
  uint64_t total_bytes;
} khipu_device_info;

khipu_status khipu_device_get_info(int32_t device, khipu_device_info* info);

/* ---- Models ---- */

typedef struct khipu_model khipu_model;

typedef int32_t khipu_token;
enum { KHIPU_NO_TOKEN = -1 };

/* How much of a file is read. The lesser parts work for architectures that khipu cannot run. */
typedef int32_t khipu_model_part;
enum { KHIPU_MODEL_WHOLE = 0, KHIPU_MODEL_VOCABULARY = 1 /* and the metadata */, KHIPU_MODEL_METADATA = 2 };

typedef struct khipu_model_options {
  size_t struct_size;
  khipu_model_part part;
  bool no_repack;               /* run from the mapped file, and never copy weights into a faster layout */
  const char* import_type;      /* what a safetensors checkpoint becomes, such as "F16". NULL: "Q8_0" */
  const char* const* overrides; /* each replaces a key of the file: "KEY=TYPE:VALUE", with int, float, bool or str */
  size_t override_count;
} khipu_model_options;

/* Opens a GGUF file, or the first of its shards. The weights are mapped, not read, so the file must not be changed in
 * place while it is in use. A safetensors checkpoint is first imported into the cache folder, once. `options` may be
 * NULL. If this or any other call that makes a handle fails, the handle is set to NULL. */
khipu_status khipu_model_load(const char* path, const khipu_model_options* options, khipu_model** model);
void khipu_model_free(khipu_model* model);

/* How an input's hidden states become one vector. */
typedef int32_t khipu_pooling;
enum {
  KHIPU_POOLING_DEFAULT = 0, /* the model's own */
  KHIPU_POOLING_NONE = 1,    /* a vector for each token */
  KHIPU_POOLING_MEAN = 2,
  KHIPU_POOLING_FIRST = 3, /* CLS */
  KHIPU_POOLING_LAST = 4,
  KHIPU_POOLING_RANK = 5 /* the scores of the model's classifier */
};

/* Its strings last until the model is freed. */
typedef struct khipu_model_info {
  size_t struct_size;
  const char* description; /* for people: "llama 135M Q8_0" */
  uint64_t parameters;
  uint64_t weight_bytes;
  int32_t trained_context_length;
  int32_t input_width;  /* of an embedding that is given in place of a token */
  int32_t hidden_width; /* of a hidden state */
  int32_t logit_count;  /* in a row; 0 without a decoder */
  khipu_pooling pooling;
  khipu_token decoder_start_token; /* KHIPU_NO_TOKEN unless there are both an encoder and a decoder */
  bool has_encoder;
  bool has_decoder;
  bool has_attention_rows;   /* a sequence's memory grows with its tokens */
  bool has_window;           /* some of those rows are released as it goes on */
  bool has_recurrent_state;  /* with attention rows too, the model is a hybrid */
  const char* const* labels; /* a name for each of the classifier's scores */
  size_t label_count;
} khipu_model_info;

/* Needs a model that was loaded whole. */
khipu_status khipu_model_get_info(const khipu_model* model, khipu_model_info* info);

/* The file's metadata keys, by an index from 0. KHIPU_NOT_FOUND after the last. `key` lasts until the model is freed.
 */
khipu_status khipu_model_key(const khipu_model* model, size_t index, const char** key);

/* A key's value as text: a string as it is, and a number, a truth value or an array as JSON. */
khipu_status khipu_model_value(const khipu_model* model, const char* key, char* text, size_t capacity, size_t* length);

/* ---- The vocabulary ---- */

typedef struct khipu_vocabulary_info {
  size_t struct_size;
  bool adds_bos; /* with KHIPU_ADD_SPECIAL */
  bool adds_eos;
  int32_t size; /* tokens are from 0 to size - 1 */
} khipu_vocabulary_info;

khipu_status khipu_vocabulary_get_info(const khipu_model* model, khipu_vocabulary_info* info);

typedef uint32_t khipu_text_flags;
enum {
  KHIPU_ADD_SPECIAL = 1,  /* put BOS and EOS around the text, where the vocabulary asks for them */
  KHIPU_SPELL_SPECIAL = 2 /* control tokens are read from, or written as, their spellings. Not for users' text */
};

/* Takes any bytes, up to 256 MiB. */
khipu_status khipu_tokenize(const khipu_model* model, const char* text, size_t length, khipu_text_flags flags,
                            khipu_token* tokens, size_t capacity, size_t* count);

/* One input for a reranker, in the model's own form. Tokens from `second_start` on belong to segment 1. */
khipu_status khipu_tokenize_pair(const khipu_model* model, const char* query, size_t query_length, const char* document,
                                 size_t document_length, khipu_token* tokens, size_t capacity, size_t* count,
                                 size_t* second_start);

/* A whole text: the tokens' pieces, less the space that tokenizing put before the first word. Here and for a piece, the
 * only flag is KHIPU_SPELL_SPECIAL. */
khipu_status khipu_detokenize(const khipu_model* model, const khipu_token* tokens, size_t count, khipu_text_flags flags,
                              char* text, size_t capacity, size_t* length);

/* The bytes that a token adds to a running text, which may be part of a character. No zero follows them. They last
 * until the model is freed. */
khipu_status khipu_token_piece(const khipu_model* model, khipu_token token, khipu_text_flags flags, const char** bytes,
                               size_t* length);

typedef int32_t khipu_token_type;
enum {
  KHIPU_TOKEN_NORMAL = 1,
  KHIPU_TOKEN_UNKNOWN = 2,
  KHIPU_TOKEN_CONTROL = 3,
  KHIPU_TOKEN_USER_DEFINED = 4,
  KHIPU_TOKEN_UNUSED = 5,
  KHIPU_TOKEN_BYTE = 6
};

khipu_status khipu_token_get_type(const khipu_model* model, khipu_token token, khipu_token_type* type);

/* Whether the token ends a reply. */
khipu_status khipu_token_ends_generation(const khipu_model* model, khipu_token token, bool* ends);

/* The token with a role: "bos", "eos", or any other ROLE of a key tokenizer.ggml.ROLE_token_id, such as "eot",
 * "padding", "mask" or "fim_pre". "separator" also finds the key that GGUF files misspell. */
khipu_status khipu_special_token(const khipu_model* model, const char* role, khipu_token* token);

/* ---- Chats ---- */

/* The JSON is that of OpenAI's chat requests. */
typedef struct khipu_chat {
  size_t struct_size;
  bool no_generation_prompt;  /* do not open the assistant's turn at the end */
  const char* messages_json;  /* [{"role": "user", "content": "Hello"}] */
  const char* tools_json;     /* an array, or NULL */
  const char* variables_json; /* an object for the template, such as {"enable_thinking": false}, or NULL */
  const char* template_text;  /* Jinja, or "chatml". NULL: the model's */
  /* If not NULL, the reply is taken to have begun with this text, after the last message. */
  const char* reply_start;
} khipu_chat;

/* The prompt as text. */
khipu_status khipu_chat_text(const khipu_model* model, const khipu_chat* chat, char* text, size_t capacity,
                             size_t* length);

/* The prompt as tokens, with BOS if the vocabulary asks for it. Use this to run a chat: only the template can spell a
 * control token, so no message can open or close a turn. */
khipu_status khipu_chat_tokens(const khipu_model* model, const khipu_chat* chat, khipu_token* tokens, size_t capacity,
                               size_t* count);

/* How the template has a model write its reply to this chat, as a JSON object. Later versions may add members.
 *   reasoning_open, reasoning_close   the markers around reasoning, or ""
 *   starts_in_reasoning               the prompt has opened it
 *   call_openings                     an array of the texts that start a tool call
 *   calls, parallel_calls             whether there is a format for calls, and for several in a turn
 *   system_role                       whether it takes a system message as such */
khipu_status khipu_chat_describe(const khipu_model* model, const khipu_chat* chat, char* text, size_t capacity,
                                 size_t* length);

/* ---- Contexts ---- */

/* The sequences, threads and scratch memory with which a model runs. Contexts of one model share its weights. */
typedef struct khipu_context khipu_context;

typedef int32_t khipu_rope_scaling;
enum { KHIPU_ROPE_DEFAULT = 0, KHIPU_ROPE_NONE = 1, KHIPU_ROPE_LINEAR = 2, KHIPU_ROPE_YARN = 3 };

typedef struct khipu_context_options {
  size_t struct_size;
  int32_t context_length; /* the most tokens in each sequence. Nothing is reserved for them. 0: the model's own */
  int32_t max_sequences;  /* ids are below this. 0: any id */
  int32_t step_tokens;    /* batches run in steps of at most this many tokens, up to 65,536. 0: 512 */
  int32_t threads;        /* up to 1,024. 0: the physical cores that the process may use */
  int32_t max_marks;      /* in each sequence. 0: 32 */
  bool keep_windows;      /* never release rows behind an attention window, so that any tail can be removed */
  uint64_t memory_limit;  /* bytes of rows and states that all sequences may hold on a device. 0: no limit */

  /* Each of these replaces the model's setting, unless it is 0. The four YaRN factors may also be -1 for that. */
  khipu_rope_scaling rope_scaling;
  float rope_frequency_base;
  float rope_frequency_scale; /* 0.25 stretches positions by 4 */
  int32_t yarn_original_context;
  float yarn_extrapolation; /* for none at all, ask for KHIPU_ROPE_LINEAR */
  float yarn_attention_factor;
  float yarn_beta_fast;
  float yarn_beta_slow;

  /* How rows are stored: "f32", "f16", "bf16", "q8_0", "q4_0", "q4_1", "q5_0", "q5_1" or "iq4_nl". NULL: "f16". */
  const char* key_type;
  const char* value_type;
} khipu_context_options;

/* `options` may be NULL. */
khipu_status khipu_context_create(const khipu_model* model, const khipu_context_options* options,
                                  khipu_context** context);
void khipu_context_free(khipu_context* context);

typedef struct khipu_context_info {
  size_t struct_size;
  int32_t context_length; /* may be less than was asked for, if the model has a table of positions */
  int32_t step_tokens;
  bool can_shift;   /* khipu_sequence_add and khipu_sequence_divide can work */
  bool needs_marks; /* a sequence cannot be cut at every length; see khipu_sequence_mark */
  int32_t threads;
} khipu_context_info;

khipu_status khipu_context_get_info(const khipu_context* context, khipu_context_info* info);

/* Bytes on one device. */
typedef struct khipu_memory {
  size_t struct_size;
  uint64_t weights;   /* mapped or repacked, and shared by the model's contexts */
  uint64_t sequences; /* rows and states. What is shared counts once */
  uint64_t scratch;   /* for a full step */
  uint64_t outputs;   /* the last batch's logits, hidden states or embeddings */
} khipu_memory;

/* What a context with these options would hold between calls, without making one: `max_sequences` sequences (or one)
 * of the context length, with nothing shared, no marks, and an output each. `options` may be NULL. */
khipu_status khipu_context_measure(const khipu_model* model, const khipu_context_options* options, int32_t device,
                                   khipu_memory* memory);

/* What a context holds now. */
khipu_status khipu_context_memory(const khipu_context* context, int32_t device, khipu_memory* memory);

/* ---- Batches ---- */

/* Any number from 0. A sequence that has not been used is empty. */
typedef int32_t khipu_sequence;
enum { KHIPU_ALL_SEQUENCES = -1 /* only where stated */ };

typedef int32_t khipu_position;

/* Asked before each step, on the calling thread. True ends the call with KHIPU_ABORTED. */
typedef bool (*khipu_abort_callback)(void* data);

/* Each array has an item for each of `count` tokens. Tokens of different sequences may come in any order. */
typedef struct khipu_batch {
  size_t struct_size;
  size_t count;
  const khipu_token* tokens;       /* either these, */
  const float* embeddings;         /* or a row of input_width for each, to which no scale such as Gemma's is applied */
  const khipu_sequence* sequences; /* NULL: all are of sequence 0 */
  /* Each is 1 above the one before it in its sequence; an empty sequence starts anywhere. NULL: just so, from 0. */
  const khipu_position* positions;
  /* Not 0 where a token's output is wanted. NULL: each sequence's last when decoding, and all when encoding. */
  const uint8_t* outputs;
  const uint8_t* segments;             /* for an encoder's pair of texts: 0 in the first, then 1. NULL: all 0 */
  bool hidden_only;                    /* compute no logits */
  khipu_abort_callback abort_callback; /* may be NULL */
  void* abort_data;
} khipu_batch;

/* Appends the tokens to their sequences. A batch may be of any size, and is checked whole before any work. Its outputs
 * are the same bits however it is cut up or mixed with others. A model with no decoder encodes the batch instead. */
khipu_status khipu_decode(khipu_context* context, const khipu_batch* batch);

/* Reads each sequence's tokens as one whole input of the encoder. If the model has a decoder too, each of those
 * sequences is emptied and keeps its input as its source: decode it from the model's decoder_start_token. */
khipu_status khipu_encode(khipu_context* context, const khipu_batch* batch);

/* `norm`: -1 leaves a vector as it is, 0 scales it to the range of int16, and p divides it by its p-norm. */
enum { KHIPU_NORM_NONE = -1, KHIPU_NORM_INT16 = 0, KHIPU_NORM_EUCLIDEAN = 2 };

/* Makes a vector of each sequence's tokens in the batch, with an encoder or a decoder. The ids only tell the inputs
 * apart: the context's sequences are neither read nor changed. `embeddings`, `positions` and `outputs` must be NULL. */
khipu_status khipu_embed(khipu_context* context, const khipu_batch* batch, khipu_pooling pooling, int32_t norm);

/* The outputs of the last batch that succeeded. They last until another one does, or the context is freed.
 * `index` is a token's in that batch; -1 is the last token that has an output, -2 the one before, and so on.
 * `count`, the number of values, may be NULL. */
khipu_status khipu_get_logits(const khipu_context* context, int32_t index, const float** values, size_t* count);
khipu_status khipu_get_hidden(const khipu_context* context, int32_t index, const float** values, size_t* count);
/* From khipu_embed. With KHIPU_POOLING_NONE, the vectors of the input's tokens lie end to end. */
khipu_status khipu_get_embedding(const khipu_context* context, khipu_sequence sequence, const float** values,
                                 size_t* count);

/* ---- Sequences ----
 *
 * A range is the tokens whose positions are from `first` up to, but not including, `end`. A negative `first` means 0,
 * and a negative `end` means no limit. An edit never affects another sequence, even one that shares its rows. It ends
 * the marks that lie after the first token that it removes or moves. */

/* Empties every sequence. */
khipu_status khipu_sequence_clear(khipu_context* context);

/* Empties every sequence but one. */
khipu_status khipu_sequence_keep(khipu_context* context, khipu_sequence sequence);

/* Takes a range out of a sequence, or out of KHIPU_ALL_SEQUENCES. Later tokens keep their positions. Removing from 0
 * with no limit always works, and frees an encoder's source too. KHIPU_REFUSED if a tail would be cut at a length that
 * is not resumable, if any other range would leave a recurrent state, or if released rows would be needed again. */
khipu_status khipu_sequence_remove(khipu_context* context, khipu_sequence sequence, khipu_position first,
                                   khipu_position end);

/* Replaces `to` with a range of `from`; nothing happens if they are the same. A copy from the start shares its rows,
 * state, marks and source. It is refused if removing the rest would be. */
khipu_status khipu_sequence_copy(khipu_context* context, khipu_sequence from, khipu_sequence to, khipu_position first,
                                 khipu_position end);

/* Add `distance` to the positions in a range, or divide them by `divisor`, from 1, rounding down. Keys are rotated at
 * once. Tokens that fall below 0 are removed. KHIPU_REFUSED if the context cannot shift, if a token would pass another,
 * or as for a removal. */
khipu_status khipu_sequence_add(khipu_context* context, khipu_sequence sequence, khipu_position first,
                                khipu_position end, int32_t distance);
khipu_status khipu_sequence_divide(khipu_context* context, khipu_sequence sequence, khipu_position first,
                                   khipu_position end, int32_t divisor);

/* Both are -1 in an empty sequence. `lowest` is the position from which on every layer still holds its rows: it rises
 * with a window, and equals `highest` with a recurrent state. Either pointer may be NULL. */
khipu_status khipu_sequence_positions(const khipu_context* context, khipu_sequence sequence, khipu_position* lowest,
                                      khipu_position* highest);

/* The number of its tokens, and the tokens themselves. KHIPU_NO_TOKEN stands where an embedding was given. */
khipu_status khipu_sequence_length(const khipu_context* context, khipu_sequence sequence, size_t* length);
khipu_status khipu_sequence_tokens(const khipu_context* context, khipu_sequence sequence, khipu_token* tokens,
                                   size_t capacity, size_t* count);

/* The sequences that hold tokens or a source, in ascending order. */
khipu_status khipu_sequence_list(const khipu_context* context, khipu_sequence* sequences, size_t capacity,
                                 size_t* count);

/* A length is resumable if the sequence can go on from it exactly as if it had ended there. With full attention every
 * length is. Windows and recurrent states forget, so this keeps the present length resumable, at the cost of one
 * window and one state. Past `max_marks`, an older mark goes: the one whose neighbours are closest together. */
khipu_status khipu_sequence_mark(khipu_context* context, khipu_sequence sequence);

/* Gives the greatest resumable length, in tokens, up to `limit`. It may be 0. */
khipu_status khipu_sequence_resumable(const khipu_context* context, khipu_sequence sequence, size_t limit,
                                      size_t* length);

/* Cuts the sequence to that length, and gives it. It is never refused, and an encoder's source stays. */
khipu_status khipu_sequence_rewind(khipu_context* context, khipu_sequence sequence, size_t limit, size_t* length);

/* ---- Saved states ----
 *
 * Each call takes one sequence, or KHIPU_ALL_SEQUENCES for the whole context. A state has the tokens but no marks or
 * outputs, and rows that a window had released stay gone, even in a context with `keep_windows`. It has a version and a
 * checksum, and only the same model with the same cache types and position settings takes it back. docs/saved-states.md
 * has the format. */

typedef int32_t khipu_state_part;
enum {
  KHIPU_STATE_WHOLE = 0,
  /* Only what cutting a longer sequence cannot bring back: windows and the recurrent state. It is restored onto a
   * sequence that starts with the same tokens, which gives the other rows and is cut to the saved length. */
  KHIPU_STATE_PARTIAL = 1
};

khipu_status khipu_state_size(const khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                              size_t* size);
khipu_status khipu_state_save(const khipu_context* context, khipu_sequence sequence, khipu_state_part part, void* bytes,
                              size_t capacity, size_t* size);

/* A state of one sequence replaces `sequence`, whatever its id was. With KHIPU_ALL_SEQUENCES, the saved sequences come
 * back under their ids, and all others are emptied. `part` must be the saved one. The old sequences are freed last, so
 * there must be room for both. The bytes may go on after the state; `used`, which may be NULL, says where it ended. */
khipu_status khipu_state_restore(khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                                 const void* bytes, size_t size, size_t* used);

/* The same bytes in a file, which appears under its name whole or not at all. */
khipu_status khipu_state_save_file(const khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                                   const char* path);
khipu_status khipu_state_restore_file(khipu_context* context, khipu_sequence sequence, khipu_state_part part,
                                      const char* path);

/* ---- Samplers ---- */

/* Chooses the tokens of one text, and remembers them for its penalties. */
typedef struct khipu_sampler khipu_sampler;

#define KHIPU_RANDOM_SEED UINT32_MAX

/* Start from khipu_sampler_defaults. Each field has the meaning of llama.cpp's flag. */
typedef struct khipu_sampler_options {
  size_t struct_size;
  uint32_t seed;
  float temperature; /* 0 takes the likeliest token */
  float dynatemp_range;
  float dynatemp_exponent;
  int32_t top_k; /* 0 keeps all */
  float top_p;
  float min_p;
  float typical_p;
  float top_n_sigma;
  float xtc_probability;
  float xtc_threshold;
  int32_t repeat_last_n; /* -1: the whole text */
  float repeat_penalty;
  float presence_penalty;
  float frequency_penalty;
  float dry_multiplier;
  float dry_base;
  int32_t dry_allowed_length;
  int32_t dry_penalty_last_n;
  int32_t mirostat; /* version 1 or 2 replaces all stages but the temperature */
  float mirostat_tau;
  float mirostat_eta;
  bool ignore_eos;                 /* ban the tokens that end a reply */
  const char* stages;              /* their order, such as "top_k;temperature". NULL: the model's, or the usual one */
  const char* const* dry_breakers; /* NULL: a new line, a colon, a quotation mark and an asterisk */
  size_t dry_breaker_count;
  const khipu_token* biased_tokens;
  const float* biases; /* added to those tokens' logits; minus infinity bans one */
  size_t bias_count;
} khipu_sampler_options;

/* Fills `options`, whose struct_size is set, with llama.cpp's defaults and the advice in the model's file. */
khipu_status khipu_sampler_defaults(const khipu_model* model, khipu_sampler_options* options);

/* `options` may be NULL. Tokens that the model's file says to suppress are always banned. */
khipu_status khipu_sampler_create(const khipu_model* model, const khipu_sampler_options* options,
                                  khipu_sampler** sampler);
/* With the same text and the same random numbers to come. */
khipu_status khipu_sampler_clone(const khipu_sampler* sampler, khipu_sampler** clone);
void khipu_sampler_free(khipu_sampler* sampler);

/* Adds tokens that were not sampled, such as the prompt, to the text that the penalties see. */
khipu_status khipu_sampler_accept(khipu_sampler* sampler, const khipu_token* tokens, size_t count);

/* Chooses a token from a row of logits, and adds it to the text. KHIPU_REFUSED if every token is banned or NaN. */
khipu_status khipu_sampler_sample(khipu_sampler* sampler, const float* logits, size_t count, khipu_token* token);

/* Makes it as it was when created, with a new seed if that is KHIPU_RANDOM_SEED. */
khipu_status khipu_sampler_reset(khipu_sampler* sampler);

/* ---- Engines ----
 *
 * What `khipu serve` runs on: many requests at once, under one memory limit, with a cache of all that has been read.
 * An engine has threads of its own, on which the log's callback may be called. Any number of threads may submit. */

typedef struct khipu_engine khipu_engine;
typedef struct khipu_reply khipu_reply;

enum { KHIPU_LAYERS_THAT_FIT = -1 };

typedef struct khipu_engine_options {
  size_t struct_size;
  /* May be NULL. Its `max_sequences`, `max_marks`, `keep_windows` and `memory_limit` are not used. */
  const khipu_context_options* context;
  int32_t max_running;      /* requests at once, up to 1,024; the others wait. 0: 32 */
  uint64_t memory_limit;    /* bytes, for all but mapped weights. 0: from the free memory */
  uint64_t disk_bytes;      /* the most that the disk cache may hold. 0: there is none */
  const char* cache_folder; /* in whose folder `prompts` it lies. NULL: the one that `khipu serve` uses */

  bool embeds;           /* khipu_engine_embed may be called. Always so for an encoder */
  khipu_pooling pooling; /* for that */

  const char* const* adapters; /* the paths of LoRA adapters' GGUF files */
  const float* adapter_scales; /* NULL: all 1 */
  size_t adapter_count;

  /* See docs/gpu.md. Without a GPU, everything runs on the CPU. */
  int32_t gpu_layers;        /* the last so many, or KHIPU_LAYERS_THAT_FIT */
  int32_t cpu_expert_layers; /* the experts of the first so many stay on the CPU */
  const char* const* gpus;   /* the names of those to use. None: all */
  size_t gpu_count;
} khipu_engine_options;

/* `options` may be NULL. */
khipu_status khipu_engine_create(const khipu_model* model, const khipu_engine_options* options, khipu_engine** engine);
/* Cancels the replies that are under way, and waits until the disk cache is written. */
void khipu_engine_free(khipu_engine* engine);

/* Its strings last until the engine is freed. */
typedef struct khipu_engine_info {
  size_t struct_size;
  int32_t context_length;
  int32_t max_running;
  khipu_pooling pooling;   /* KHIPU_POOLING_DEFAULT unless it embeds */
  int32_t embedding_width; /* values in a vector; 0 unless it embeds */
  const char* const* gpus; /* the names of those in use */
  size_t gpu_count;
} khipu_engine_info;

khipu_status khipu_engine_get_info(const khipu_engine* engine, khipu_engine_info* info);

/* Whether a reply to a chat with tools may call them. With NONE, what looks like a call is text. */
typedef int32_t khipu_tool_choice;
enum { KHIPU_TOOLS_NONE = 0, KHIPU_TOOLS_AUTO = 1, KHIPU_TOOLS_REQUIRED = 2 };

/* Called on an engine's thread when a reply has a new event, and never once khipu_reply_free has returned. It must not
 * call the library. */
typedef void (*khipu_wake_callback)(void* data);

typedef struct khipu_request {
  size_t struct_size;
  const khipu_chat* chat;    /* either this, whose messages' ends become resume points, */
  const khipu_token* tokens; /* or these */
  size_t token_count;
  const khipu_sampler_options* sampler; /* may be NULL */
  int32_t max_tokens;                   /* in the reply. 0: no limit */
  bool prompt_only;                     /* only read the prompt into the cache */
  bool no_reuse;                        /* read it whole, whatever the cache has */
  const char* const* stop_strings;
  size_t stop_count;
  const char* grammar;     /* GBNF that the answer must follow, or NULL */
  const char* json_schema; /* or a schema that it must fit */
  uint64_t owner;          /* texts are reused only among requests with the same number here */

  const khipu_chat* read_as; /* with `tokens`: the reply is read as one to this chat. May be NULL */
  khipu_tool_choice tool_choice;
  bool single_call;      /* at most one in the reply */
  bool limits_reasoning; /* it is closed for the model after `reasoning_tokens`, which may be 0 */
  int32_t reasoning_tokens;
  int32_t odds;             /* report so many of the likeliest tokens with each token, up to 1,000 */
  khipu_wake_callback wake; /* may be NULL */
  void* wake_data;
} khipu_request;

/* Returns at once. KHIPU_CONTEXT_FULL or KHIPU_OUT_OF_MEMORY if the prompt cannot fit even alone, and KHIPU_BUSY if
 * 2,048 requests are waiting. */
khipu_status khipu_engine_submit(khipu_engine* engine, const khipu_request* request, khipu_reply** reply);

/* Later versions may add kinds of event, of miss and of end. */
typedef int32_t khipu_event_kind;
enum { KHIPU_EVENT_NONE = 0, KHIPU_EVENT_PROGRESS = 1, KHIPU_EVENT_TOKEN = 2, KHIPU_EVENT_END = 3 };

/* Why the prompt was not found whole; docs/cache.md explains each. */
typedef int32_t khipu_miss;
enum { KHIPU_MISS_NONE = 0, KHIPU_MISS_NEW = 1, KHIPU_MISS_CHANGED = 2, KHIPU_MISS_EVICTED = 3, KHIPU_MISS_GAP = 4 };

typedef int32_t khipu_end;
enum {
  KHIPU_END_NOT_YET = 0,
  KHIPU_END_TOKEN = 1, /* the model ended it */
  KHIPU_END_STOP_STRING = 2,
  KHIPU_END_LIMIT = 3,
  KHIPU_END_NO_ROOM = 4, /* the context or the memory is full */
  KHIPU_END_CANCELLED = 5
};

/* Its strings are never NULL, and last until the next call on the reply. */
typedef struct khipu_event {
  size_t struct_size;
  khipu_event_kind kind;
  khipu_token token; /* KHIPU_NO_TOKEN unless it is a KHIPU_EVENT_TOKEN */
  /* What can be shown now, as whole characters. The end may bring some too. Only a chat's reasoning is told apart. */
  const char* text;
  size_t text_length;
  const char* reasoning;
  size_t reasoning_length;
  /* So far. */
  int32_t prompt_tokens;
  int32_t reused_tokens;
  int32_t computed_tokens;
  int32_t generated_tokens;
  khipu_miss miss;
  int32_t changed_message; /* the first that differs, or -1 */
  double prompt_seconds;
  double generation_seconds;
  khipu_end end;
  const char* stop_string;
  /* With a token, if `odds` were asked for: the likeliest first, as the model gives them before any sampler. */
  const khipu_token* likely_tokens;
  const float* log_probabilities;
  size_t likely_count;
  size_t call_count; /* so far; the last may be unfinished */
} khipu_event;

/* Waits for the next event: KHIPU_EVENT_NONE if there is none within `milliseconds`, which may be 0, or negative for
 * no limit. Once the end has come, each call gives it again, without text. KHIPU_REFUSED if no token could be chosen.
 * A reply whose events are not taken is paused. It takes one call at a time. */
khipu_status khipu_reply_next(khipu_reply* reply, int32_t milliseconds, khipu_event* event);

/* A tool call, as far as the events that have been taken tell. Its strings last until the next event is asked for. */
typedef struct khipu_call {
  size_t struct_size;
  bool is_whole;
  const char* name;
  const char* id;        /* "" unless the model made one up */
  const char* arguments; /* a JSON object, once the call is whole */
} khipu_call;

/* KHIPU_NOT_FOUND from the last event's `call_count` on. */
khipu_status khipu_reply_get_call(khipu_reply* reply, size_t index, khipu_call* call);

/* The reply ends within a step, and what has been read stays in the cache. It may overlap khipu_reply_next. */
void khipu_reply_cancel(khipu_reply* reply);
/* Cancels it too. */
void khipu_reply_free(khipu_reply* reply);

/* The three calls below wait until they are done. Replies go on meanwhile. */

typedef struct khipu_embedding_inputs {
  size_t struct_size;
  size_t count;
  const khipu_token* tokens;   /* of all the inputs, end to end */
  const size_t* lengths;       /* of each */
  const size_t* second_starts; /* from khipu_tokenize_pair, or NULL */
} khipu_embedding_inputs;

/* The inputs' vectors, end to end, as from khipu_embed. Asking for the size does no work. */
khipu_status khipu_engine_embed(khipu_engine* engine, const khipu_embedding_inputs* inputs, int32_t norm, float* values,
                                size_t capacity, size_t* count);

/* Writes the saved state of one sequence that holds these tokens, and first reads whatever of them the cache lacks. */
khipu_status khipu_engine_save_file(khipu_engine* engine, uint64_t owner, const khipu_token* tokens, size_t count,
                                    const char* path);
/* Puts such a state into the cache, and gives its tokens. The context length is always capacity enough; with too
 * little, the state is in the cache all the same. */
khipu_status khipu_engine_restore_file(khipu_engine* engine, uint64_t owner, const char* path, khipu_token* tokens,
                                       size_t capacity, size_t* count);

#ifdef __cplusplus
}
#endif

#endif
