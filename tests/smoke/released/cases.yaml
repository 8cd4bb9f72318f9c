version: 1.0
cases:
  - name: capital
    model: [ensemble, tensorrt_llm_bls]
    prompt: The capital of France is
    request: {max_tokens: 2.0, stream: yes, temperature: 1}
    expect: {equals: [Paris., Rome.], contains: Paris, not_contains: [no], matches: '\bP\w+'}
  - prompt: 1, 2, 3,
    request: {stop_words: ["6", 007]}
    expect:
  - {prompt: "What is machine learning?", expect: {equals: ""}}
