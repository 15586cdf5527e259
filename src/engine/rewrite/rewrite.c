#include "engine/rewrite/rewrite.h"

#include "abi/image.h"
#include "engine/rewrite/draft.h"

#include <stb_ds.h>
#include <stdio.h>

static const uint8_t stub_code[] = {
#include "stub_bytes.h"
};

static void add_word(uint8_t **stub, const char *word) {
    memcpy(arraddnptr(*stub, strlen(word) + 1), word, strlen(word) + 1);
}

static bool add_stub(struct draft *draft, const char *const *command) {
    uint8_t *stub = NULL;
    memcpy(arraddnptr(stub, sizeof stub_code), stub_code, sizeof stub_code);
    add_word(&stub, command[0]);
    add_word(&stub, draft->kind == FILE_LIBRARY ? "library" : "program");
    for (const char *const *word = command + 1; *word; word++)
        add_word(&stub, *word);
    add_word(&stub, "");
    memcpy(&draft->stub_header, stub_code, sizeof draft->stub_header);
    draft->stub_header.command = sizeof stub_code;
    draft->stub_header.is_at_entry = draft->kind == FILE_STATIC_PROGRAM;
    memcpy(stub, &draft->stub_header, sizeof draft->stub_header);
    bool is_added = begin_segments(draft, stub, arrlenu(stub));
    arrfree(stub);
    return is_added;
}

/* The kernel leaves a program room beside it, unless it maps it among libraries, as it does a static-pie. */
static uint64_t choose_gap(const struct draft *draft) {
    bool has_room = draft->kind == FILE_PROGRAM || draft->header.e_type == ET_EXEC;
    return has_room ? 0 : image_far_gap(draft->input->code.end - draft->input->code.start, 0);
}

static bool make_draft(struct draft *draft, const char *const *command) {
    if (!read_draft(draft) || !add_stub(draft, command) || !hook_end(draft) || !hook_start(draft))
        return false;
    finish_segments(draft);
    if (!finish_sections(draft))
        return false;
    memcpy(draft->bytes, &draft->header, sizeof draft->header);
    return true;
}

bool rewrite_module(const struct elf_module *input, const char *name, const char *const *command,
                    struct rewritten_file *file, struct error *error) {
    struct draft draft = {.input = input, .name = name, .error = error};
    bool is_made = make_draft(&draft, command);
    if (is_made)
        *file = (struct rewritten_file){draft.bytes, draft.kind == FILE_LIBRARY, choose_gap(&draft),
                                        draft.stub.offset, draft.image_section};
    else
        arrfree(draft.bytes);
    arrfree(draft.sections);
    arrfree(draft.dynamic);
    return is_made;
}

void describe_image(struct rewritten_file *file, const char *image_name, uint64_t size) {
    struct rewritten *header = (struct rewritten *)(file->bytes + file->stub_offset);
    header->image_offset = arrlenu(file->bytes);
    header->image_size = size;
    header->image_gap = file->image_gap;
    snprintf(header->image_name, sizeof header->image_name, "%s", image_name);
    if (file->image_section) {
        Elf64_Shdr *section = (Elf64_Shdr *)(file->bytes + file->image_section);
        section->sh_offset = header->image_offset;
        section->sh_size = size;
    }
}
