native_trace = files('trace/plain.c')
native_cache = files('cache/plain.c')
wide_vector_flags = []
