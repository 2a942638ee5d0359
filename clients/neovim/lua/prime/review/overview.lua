---Every pending hunk in one read-only buffer, as a diff with context, which stays current.
local config = require("prime.config")
local events = require("prime.events")
local format = require("prime.ui.format")
local hunks = require("prime.review.hunks")
local quickfix = require("prime.review.quickfix")
local rows = require("prime.ui.rows")

local M = {}

local buf ---@type integer?

---What each line belongs to.
local items = {} ---@type prime.Pending[]

local function draw()
  if not (buf and vim.api.nvim_buf_is_loaded(buf)) then
    return
  end
  local lines, file = {}, nil
  items = {}
  for _, item in ipairs(hunks.pending) do
    local function add(sign, texts)
      for _, text in ipairs(texts) do
        table.insert(lines, sign .. text:gsub("[\r\n]", " "))
        items[#lines] = item
      end
    end
    if item.file ~= file then
      file = item.file
      local name = format.path(vim.uri_to_fname(file.uri))
      add("diff ", { vim.trim(name .. "  " .. quickfix.describe({ file = file })) })
    end
    local hunk = item.hunk
    if hunk then
      local place = hunk.cell and "cell " .. hunk.cell + 1 or "line " .. item.line
      add("@@ ", { place .. (hunk.overlapped and " · edited since" or "") })
      add(" ", hunk.above)
      add("-", hunk.removed)
      add("+", hunk.added)
      add(" ", hunk.below)
    end
  end
  rows.unlocked(buf, function()
    vim.api.nvim_buf_set_lines(buf, 0, -1, true, #lines > 0 and lines or { "Nothing to review." })
  end)
end

---The changes on these lines of the overview, or nil in any other buffer.
---@param first integer
---@param last integer
---@return prime.Pending[]?
function M.within(first, last)
  if vim.api.nvim_get_current_buf() ~= buf then
    return nil
  end
  local found = {}
  for line = first, last do
    vim.list_extend(found, { items[line] ~= found[#found] and items[line] or nil })
  end
  return found
end

function M.open()
  if not (buf and vim.api.nvim_buf_is_loaded(buf)) then
    buf = vim.api.nvim_create_buf(false, true)
    vim.api.nvim_buf_set_name(buf, "prime://changes")
    vim.bo[buf].bufhidden, vim.bo[buf].filetype = "wipe", "diff"
    for _, action in ipairs({ "keep", "undo", "comment" }) do
      for _, key in ipairs(config.keys(action)) do
        vim.keymap.set("n", key, ("<Cmd>Prime %s<CR>"):format(action), { buffer = buf })
      end
    end
    vim.keymap.set("n", "<CR>", "<Cmd>Prime diff<CR>", { buffer = buf, desc = "Open it" })
    vim.keymap.set("n", "q", "<Cmd>close<CR>", { buffer = buf, desc = "Close the diff" })
    vim.cmd("tab sbuffer " .. buf)
  end
  vim.fn.win_gotoid(vim.fn.win_findbuf(buf)[1])
  draw()
end

events.on("hunks", draw)

return M
