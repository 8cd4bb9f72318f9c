# The demo: a small Llama and Whisper in one repository. With no `engine`, it is for rehearsal only.
version: 1
deployments:
  llama:
    hf-model: HuggingFaceTB/SmolLM2-135M-Instruct
    output: model_repos/demo
  whisper:
    hf-model: openai/whisper-tiny
    name: whisper
    output: model_repos/demo
