# The demo: a small Llama and Whisper. With no `engine`, they are for rehearsal only.
# yaml-language-server: $schema=schemas/spec.schema.json
version: 1
deployments:
  llama:
    hf-model: HuggingFaceTB/SmolLM2-135M-Instruct
    output: model_repos/demo
    set:
      # A plain `text_input` goes into the chat template, so a bare question gets an answer.
      wrap_text_input: true
  # A Whisper engine cannot share a server with another engine, so it has its own repository.
  whisper:
    hf-model: openai/whisper-tiny
    name: whisper
    output: model_repos/demo-whisper
