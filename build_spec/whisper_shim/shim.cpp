// A C interface to whisper.cpp that passes no structure by value. It is for one thread.
// It includes the source, since the public interface tells neither of memory nor of the logits.

#include "whisper.cpp"

#ifdef _WIN32
#define EXPORTED extern "C" __declspec(dllexport)
#else
#define EXPORTED extern "C" __attribute__((visibility("default")))
#endif

namespace {

struct model_reader {
    // Returns how many bytes it has read.
    size_t (*read)(void * to, size_t size);
    bool has_ended = false;
};

void watch_for_abort(whisper_state & state, ggml_abort_callback is_unwanted) {
    ggml_backend_t cpu = state.backends.back();
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(cpu));
    void * set = ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_abort_callback");
    reinterpret_cast<ggml_backend_set_abort_callback_t>(set)(cpu, is_unwanted, nullptr);
}

// whisper.cpp numbers only the GPUs.
int gpu_number(const char * name) {
    int number = 0;
    for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
        ggml_backend_dev_t device = ggml_backend_dev_get(i);
        const auto kind = ggml_backend_dev_type(device);
        if (kind == GGML_BACKEND_DEVICE_TYPE_GPU || kind == GGML_BACKEND_DEVICE_TYPE_IGPU) {
            if (strcmp(ggml_backend_dev_name(device), name) == 0) {
                return number;
            }
            ++number;
        }
    }
    return -1;
}

std::atomic<bool> is_cancelled;

bool cancelled(void *) { return is_cancelled; }

} // namespace

// The caller reads the file, since C++ cannot open every name on Windows.
EXPORTED whisper_context * pannier_whisper_open(size_t (*read)(void *, size_t), const char * gpu) {
    model_reader reader{read};
    whisper_model_loader loader{&reader};
    loader.read = [](void * context, void * to, size_t size) {
        auto & reader = *static_cast<model_reader *>(context);
        const size_t got = reader.read(to, size);
        reader.has_ended |= got < size;
        return got;
    };
    loader.eof = [](void * context) { return static_cast<model_reader *>(context)->has_ended; };
    loader.close = [](void *) {};
    whisper_context_params params = whisper_context_default_params();
    params.gpu_device = gpu_number(gpu);
    params.use_gpu = params.gpu_device >= 0;
    whisper_context * context = whisper_init_with_params(&loader, params);
    if (context) {
        watch_for_abort(*context->state, cancelled);
    }
    return context;
}

// Any thread may call it.
EXPORTED void pannier_whisper_cancel(bool value) { is_cancelled = value; }

// In bytes: the weights, the caches, and the compute buffers on the first and on the last backend.
EXPORTED void pannier_whisper_memory(whisper_context * context, size_t * sizes) {
    whisper_state & state = *context->state;
    std::fill_n(sizes, 4, 0);
    for (auto * buffer : context->model.buffers) {
        sizes[0] += ggml_backend_buffer_get_size(buffer);
    }
    for (auto * cache : {&state.kv_self, &state.kv_cross, &state.kv_pad}) {
        sizes[1] += ggml_backend_buffer_get_size(cache->buffer);
    }
    for (auto * x : {&state.sched_conv, &state.sched_encode, &state.sched_cross, &state.sched_decode}) {
        sizes[2] += ggml_backend_sched_get_buffer_size(x->sched, state.backends.front());
        sizes[3] += ggml_backend_sched_get_buffer_size(x->sched, state.backends.back());
    }
}

// Encodes the first 30 seconds. Returns the likeliest language, or -1 on failure.
EXPORTED int pannier_whisper_encode(
    whisper_context * context, const float * samples, int count, int threads, float * no_speech) {
    whisper_state & state = *context->state;
    const whisper_token start = whisper_token_sot(context);
    state.is_encoded = false;
    if (whisper_pcm_to_mel(context, samples, count, threads) || whisper_encode(context, 0, threads) ||
        whisper_decode(context, &start, 1, 0, threads)) {
        return -1;
    }
    state.is_encoded = true;
    const float * logits = state.logits.data(), * end = logits + context->vocab.n_vocab;
    const float largest = *std::max_element(logits, end);
    float sum = 0;
    for (const float * x = logits; x < end; ++x) {
        sum += expf(*x - largest);
    }
    *no_speech = expf(logits[whisper_token_nosp(context)] - largest) / sum;
    if (!whisper_is_multilingual(context)) {
        return 0;
    }
    const float * languages = logits + whisper_token_lang(context, 0);
    return std::max_element(languages, languages + context->vocab.num_languages()) - languages;
}

// Writes down what was encoded last. Returns the hundredths of a second that it used, or -1.
EXPORTED int pannier_whisper_decode(
    whisper_context * context, int language, bool translate, const whisper_token * prompt,
    int prompt_count, float temperature, int threads) {
    whisper_full_params params = whisper_full_default_params(WHISPER_SAMPLING_GREEDY);
    params.n_threads = threads;
    params.language = whisper_lang_str(language);
    params.translate = translate;
    params.prompt_tokens = prompt;
    params.prompt_n_tokens = prompt_count;
    params.temperature = temperature;
    params.print_progress = false;
    // Or it describes sounds, as in "[BLANK_AUDIO]" and "(music)".
    params.suppress_nst = true;
    // Each further decoder would enlarge the cache after the plan was made.
    params.greedy.best_of = 1;
    context->state->used_frames = 0;
    context->state->decoders[0].rng.seed(0);
    return whisper_full(context, params, nullptr, 0) ? -1 : context->state->used_frames;
}

// Returns its text, or null after the last. Times are in hundredths of a second.
EXPORTED const char * pannier_whisper_segment(
    whisper_context * context, int index, int * times, whisper_token * tokens, int * count,
    float * logprob) {
    if (index >= whisper_full_n_segments(context)) {
        return nullptr;
    }
    const whisper_segment & segment = context->state->result_all[index];
    times[0] = segment.t0, times[1] = segment.t1;
    *count = std::min<int>(*count, segment.tokens.size());
    *logprob = 0;
    for (int i = 0; i < *count; ++i) {
        tokens[i] = segment.tokens[i].id;
        *logprob += segment.tokens[i].plog / *count;
    }
    return segment.text.c_str();
}

EXPORTED int pannier_whisper_tokenize(
    whisper_context * context, const char * text, whisper_token * tokens, int room) {
    return whisper_tokenize(context, text, tokens, room);
}

// Its code and its name in English, or null beyond those that the model knows.
EXPORTED const char * pannier_whisper_language(whisper_context * context, int id, bool in_full) {
    if (id >= (whisper_is_multilingual(context) ? context->vocab.num_languages() : 1)) {
        return nullptr;
    }
    return in_full ? whisper_lang_str_full(id) : whisper_lang_str(id);
}
