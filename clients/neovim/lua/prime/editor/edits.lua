---`workspace/applyEdit`. Neovim's own handler reports success for a stale edit that it skipped,
---adds a line when appending, and merges undo steps.
local buffers = require("prime.editor.buffers")
local disk = require("prime.editor.disk")
local events = require("prime.events")
local patch = require("prime.editor.patch")

local M = {}

---A function from an LSP position to the number of bytes of `text` before it.
---@param text string
---@param encoding string
---@return fun(position: lsp.Position): integer
local function offsets(text, encoding)
  local lines = {}
  local start = 1
  repeat
    local stop = text:find("[\r\n]", start)
    table.insert(lines, { start = start, stop = stop or #text + 1 })
    start = stop and stop + (text:sub(stop, stop + 1) == "\r\n" and 2 or 1) or 0
  until not stop
  return function(position)
    local line = lines[position.line + 1]
    if not line then
      return #text
    end
    local content = text:sub(line.start, line.stop - 1)
    return line.start - 1 + vim.str_byteindex(content, encoding, position.character, false)
  end
end

---@param text string
---@param edits lsp.TextEdit[]
---@param encoding string
---@return string
local function edited(text, edits, encoding)
  local offset = offsets(text, encoding)
  local spans = {}
  for index, edit in ipairs(edits) do
    local from, to = offset(edit.range.start), offset(edit.range["end"])
    spans[index] = { from = from, to = to, text = edit.newText, index = index }
  end
  table.sort(spans, function(a, b)
    return a.from < b.from or a.from == b.from and a.index < b.index
  end)
  local pieces, done = {}, 0
  for _, span in ipairs(spans) do
    vim.list_extend(pieces, { text:sub(done + 1, span.from), span.text })
    done = span.to
  end
  return table.concat(pieces) .. text:sub(done + 1)
end

---@param change lsp.TextDocumentEdit
---@return string? reason
local function refusal(change)
  if not change.textDocument then
    return "Files are created, renamed and deleted on disk, not through the editor."
  end
  local buf, version = buffers.find(change.textDocument.uri), change.textDocument.version
  if not buf then
    return "The file is no longer open in Neovim."
  elseif vim.bo[buf].readonly or not vim.bo[buf].modifiable then
    return "The buffer is read-only in Neovim."
  elseif version and version ~= vim.api.nvim_buf_get_changedtick(buf) then
    return "The buffer has changed since it was read."
  end
end

---@param params lsp.ApplyWorkspaceEditParams
---@param encoding string
---@return lsp.ApplyWorkspaceEditResult
function M.apply(params, encoding)
  local changes = params.edit.documentChanges or {} --[[@as lsp.TextDocumentEdit[] ]]
  for uri, edits in pairs(params.edit.changes or {}) do
    table.insert(changes, { textDocument = { uri = uri }, edits = edits })
  end
  for _, change in ipairs(changes) do
    local reason = refusal(change)
    if reason then
      return { applied = false, failureReason = reason }
    end
  end
  for _, change in ipairs(changes) do
    local buf = assert(buffers.find(change.textDocument.uri))
    local lines, endofline = buffers.split(buf, edited(buffers.text(buf), change.edits, encoding))
    if vim.bo[buf].endofline ~= endofline then
      vim.bo[buf].endofline = endofline
      vim.bo[buf].modified = true
    end
    patch.lines(buf, lines)
    -- Before auto save can, since that would run the formatter. `prime/save` tells of a failure.
    if vim.tbl_get(params.edit, "changeAnnotations", "prime.save") then
      disk.save(buf)
    end
    events.announce("PrimeEdit", { buf = buf })
  end
  return { applied = true }
end

return M
