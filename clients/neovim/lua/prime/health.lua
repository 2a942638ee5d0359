local config = require("prime.config")

local M = {}

local DOCTOR_TIMEOUT_MS = 60000

local function check_connection()
  local client = require("prime.server").client()
  if client then
    vim.health.ok(("Connected, sharing %d buffers"):format(vim.tbl_count(client.attached_buffers)))
  else
    vim.health.info("Not connected. The first :Prime command starts the server.")
  end
  vim.health.info("The server's errors go to " .. vim.lsp.log.get_filename())
end

local function run_doctor()
  vim.health.start("prime-lsp doctor")
  local doctor = config.subcommand("doctor")
  if not doctor then
    vim.health.info("`cmd` has no `serve` argument to replace. Run `prime-lsp doctor` yourself.")
    return
  end
  local result = vim.system(doctor, { text = true }):wait(DOCTOR_TIMEOUT_MS)
  local report = result.code == 0 and vim.health.ok or vim.health.error
  report(vim.trim(result.stdout .. result.stderr))
end

function M.check()
  vim.health.start("Prime")
  if vim.fn.has("nvim-0.11") == 0 then
    vim.health.error("Prime needs Neovim 0.11 or later.")
    return
  end
  local cmd = config.options.cmd
  if vim.fn.executable(cmd[1]) == 0 then
    vim.health.error(("`%s` was not found."):format(cmd[1]), {
      "Install prime-lsp, or give its path:",
      'require("prime").setup({ cmd = { "/path/to/prime-lsp", "serve" } })',
    })
    return
  end
  vim.health.ok("Server: " .. vim.fn.exepath(cmd[1]))
  check_connection()
  run_doctor()
end

return M
