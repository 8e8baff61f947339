# Prints what in $env:SCRIPT does not parse, lacks a type, or is too new for Windows PowerShell 5.1.
using namespace System.Management.Automation.Language
$tokens = $errors = $null
$tree = [Parser]::ParseFile($env:SCRIPT, [ref] $tokens, [ref] $errors)
$errors | ForEach-Object { "$_" }

$newTokens = 'AndAnd', 'OrOr', 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket', 'Clean'
$tokens | Where-Object { "$($_.Kind)" -in $newTokens } | ForEach-Object { "line $($_.Extent.StartLineNumber): $($_.Text)" }

$newParameters = 'AdditionalChildPath', 'AsArray', 'AsByteStream', 'AsHashtable', 'LeafBase', 'MaximumRetryCount', 'NoProxy', 'Parallel'
$tree.FindAll({
    param($it)
    ($it -is [ParameterAst] -and $it.StaticType -eq [object]) -or
    ($it -is [CommandParameterAst] -and $it.ParameterName -in $newParameters) -or
    ($it -is [VariableExpressionAst] -and $it.VariablePath.UserPath -in 'IsWindows', 'IsLinux', 'PSStyle') -or
    ($it -is [CommandAst] -and $it.GetCommandName() -eq 'Invoke-Expression') -or
    ($it -is [CommandAst] -and $it.GetCommandName() -eq 'Join-Path' -and $it.CommandElements.Count -gt 3)
}, $true) | ForEach-Object { "line $($_.Extent.StartLineNumber): $($_.Extent.Text)" }
