-- Hot loops that are compiled, patched with side traces, flushed and compiled again.
local total = 0
for round = 1, 4 do
    local cells = {}
    for i = 1, 50000 do
        local key = i % 97
        if i % (round + 2) == 0 then cells[key] = tostring(i) else cells[key] = i end
        total = total + (tonumber(cells[key]) % 11)
    end
    assert(not pcall(error, "unwinds through the interpreter"))
    jit.flush()
end
print(total)
