// Starts `tilesim debug --dap`, and puts a few of its console's commands in menus.
const { execFile } = require("child_process");
const path = require("path");
const { promisify } = require("util");
const vscode = require("vscode");

function configurationFor(file) {
  const name = path.basename(file);
  const isTest = /^test_.*\.py$|_test\.py$/.test(name);
  const target = isTest ? { module: "pytest", args: [file] } : { program: file };
  return { type: "tilesim", request: "launch", name: `Kernels of ${name}`, ...target };
}

// Without a launch.json, the configuration is empty.
function resolveDebugConfiguration(folder, given) {
  const file = vscode.window.activeTextEditor?.document.fileName;
  const configuration = !given.request && file ? { ...given, ...configurationFor(file) } : given;
  const python = vscode.workspace.getConfiguration("tilesim", folder).get("python");
  const cwd = folder?.uri.fsPath ?? (file && path.dirname(file));
  return { python, cwd, internalConsoleOptions: "openOnSessionStart", ...configuration };
}

async function createDebugAdapterDescriptor(session) {
  const { python, cwd, env } = session.configuration;
  try {
    await promisify(execFile)(python, ["-c", "import tilesim._core"], { cwd, env: { ...process.env, ...env } });
  } catch (error) {
    const cause = error.stderr?.trim().split("\n").pop() || error.message;
    throw new Error(`${python} cannot run tilesim (${cause}). The setting tilesim.python chooses another Python.`);
  }
  return new vscode.DebugAdapterExecutable(python, ["-m", "tilesim", "debug", "--dap"], { cwd, env });
}

function debugFile(uri = vscode.window.activeTextEditor?.document.uri) {
  return uri && vscode.debug.startDebugging(vscode.workspace.getWorkspaceFolder(uri), configurationFor(uri.fsPath));
}

async function runInConsole(expression) {
  const frameId = vscode.debug.activeStackItem?.frameId;
  try {
    const answer = await vscode.debug.activeDebugSession.customRequest("evaluate", { expression, frameId, context: "repl" });
    if (answer.result) {
      vscode.debug.activeDebugConsole.appendLine(answer.result);
      await vscode.commands.executeCommand("workbench.panel.repl.view.focus");
    }
  } catch (error) {
    vscode.window.showErrorMessage(error.message);
  }
}

async function goToProgram() {
  const program = await vscode.window.showInputBox({ prompt: "The program to go to, earlier or later", placeHolder: "3, or 3,1" });
  if (program) await runInConsole(`program ${program}`);
}

exports.activate = (context) => {
  context.subscriptions.push(
    vscode.debug.registerDebugConfigurationProvider("tilesim", { resolveDebugConfiguration }),
    vscode.debug.registerDebugAdapterDescriptorFactory("tilesim", { createDebugAdapterDescriptor }),
    vscode.commands.registerCommand("tilesim.debugFile", debugFile),
    vscode.commands.registerCommand("tilesim.goToProgram", goToProgram),
    ...["print", "why", "history"].map((name) =>
      vscode.commands.registerCommand(`tilesim.${name}`, ({ variable }) => runInConsole(`${name} ${variable.evaluateName}`)),
    ),
  );
};
