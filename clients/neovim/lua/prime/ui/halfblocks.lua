---Coloured half blocks, two pixels to a character.
---Neovim has room for 20,000 highlight groups, so a colour has 4 bits for each channel, and a
---character takes two groups, one for each half, in place of one for each pair of colours.
local M = {}

---@alias prime.Rgb [integer, integer, integer]

local defined = {} ---@type table<string, vim.api.keyset.highlight>

---The nearest of the 256 colours, for when 'termguicolors' is off.
---@param rgb prime.Rgb
---@return integer
local function indexed(rgb)
  local low, high = math.min(unpack(rgb)), math.max(unpack(rgb))
  if high - low < 20 and low > 4 and high < 246 then
    return 232 + math.min(math.floor(((low + high) / 2 - 3) / 10), 23)
  end
  local index = 0
  for _, value in ipairs(rgb) do
    index = index * 6 + (value < 48 and 0 or math.max(math.floor((value - 35) / 40), 1))
  end
  return 16 + index
end

---@param side "fg"|"bg"
---@param rgb prime.Rgb
---@return string
local function group(side, rgb)
  local rounded = vim.tbl_map(function(value)
    return math.floor(value / 17 + 0.5) * 17
  end, rgb)
  local hex = ("%02x%02x%02x"):format(unpack(rounded))
  local name = ("PrimePixel_%s_%s"):format(side, hex)
  if not defined[name] then
    defined[name] = { [side] = "#" .. hex, ["cterm" .. side] = indexed(rounded) }
    vim.api.nvim_set_hl(0, name, defined[name])
  end
  return name
end

---@param cells [prime.Rgb, prime.Rgb][][] Rows of each character's upper and lower colour.
---@param margin string
---@return table[] virt_lines
function M.lines(cells, margin)
  return vim.tbl_map(function(row)
    local chunks = { { margin } }
    for _, cell in ipairs(row) do
      table.insert(chunks, { "▀", { group("bg", cell[2]), group("fg", cell[1]) } })
    end
    return chunks
  end, cells)
end

vim.api.nvim_create_autocmd("ColorScheme", {
  group = vim.api.nvim_create_augroup("prime.halfblocks", {}),
  callback = function()
    for name, look in pairs(defined) do
      vim.api.nvim_set_hl(0, name, look)
    end
  end,
})

return M
