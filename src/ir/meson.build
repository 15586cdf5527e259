ir_headers = files('graph.h', 'instruction.h', 'translation.h')
