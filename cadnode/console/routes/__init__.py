"""One module a topic. A page calls the API function of its topic, so both show and audit the same."""
